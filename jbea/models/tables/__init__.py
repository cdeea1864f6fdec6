"""Tables as people keep them. pandas and openpyxl read them, and the rest finds the data."""
