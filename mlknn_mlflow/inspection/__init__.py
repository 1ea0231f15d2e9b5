"""Every guess about a training table. It turns a `Table` and the options into a `Schema`."""
