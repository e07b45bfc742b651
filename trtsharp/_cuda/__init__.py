"""Devices, the driver's entry points, DLPack and deferred release."""
