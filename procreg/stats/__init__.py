"""Pure numerical functions of arrays, whose leading axis is the BY group. No labels, options, files or formats."""
