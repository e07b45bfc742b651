def forward_to(address: int) -> None:
    """Give the parser the function at this address when it asks."""
