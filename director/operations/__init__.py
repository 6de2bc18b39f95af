"""One function for each thing that an operator can do. The CLI, the Python API and the server all come here."""
