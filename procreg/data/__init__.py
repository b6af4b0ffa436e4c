"""From any data source to the columns that a job uses, by BY group."""
