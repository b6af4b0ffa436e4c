"""The results of the options `calibration` and `stability`."""
