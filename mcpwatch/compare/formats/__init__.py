"""One module for each kind of record that another observer writes."""
