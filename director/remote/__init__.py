"""`Director` through a server: which methods it offers and to whom, how values travel, and the client."""
