"""Feature selection as in section 4 of the DataSense paper. Equation numbers are its own."""
