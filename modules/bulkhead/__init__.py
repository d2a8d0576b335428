"""A multi-tenant GPU platform on AWS, and a sandbox to rehearse it in."""
