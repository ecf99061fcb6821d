from support.hooks import pay, ran  # noqa: F401
