"""Files and arrays as a `Table` of raw cells. A reader knows its format, and nothing of roles."""
