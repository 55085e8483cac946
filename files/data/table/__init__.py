"""Reading delimited text and worksheets."""
