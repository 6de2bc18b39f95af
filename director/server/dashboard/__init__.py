"""The dashboard: pages that are rendered on the server, over the operations and the users of the API."""
