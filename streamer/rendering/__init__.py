"""Charts and HTML, for reports and the status page."""
