"""The page of ``neucb watch``: what a live agent earns, what it does, and what is broken."""
