"""`procreg validate`: the installation and operational qualification of this copy of procreg."""
