"""The routes, a file for each kind of thing. A route's name is its OpenAPI operation id, and is promised."""
