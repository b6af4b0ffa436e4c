"""What each DATA and PROC step does to the data sets, as expression trees over files and relations."""
