"""Runtime, engines, execution contexts, refitting and inspection."""
