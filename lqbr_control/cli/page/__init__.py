"""Self-contained HTML reports. Whatever users wrote reaches a page only through `html.escape`."""
