"""What a sweep leaves: CSV files, the report, and the summary in the terminal."""
