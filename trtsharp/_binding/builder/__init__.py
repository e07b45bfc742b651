"""Builder, networks, configuration, profiles and calibration."""
