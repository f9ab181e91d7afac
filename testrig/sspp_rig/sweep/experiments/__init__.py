"""One module for each of the study's tests. Each turns a case into plans, and plans into rows."""
