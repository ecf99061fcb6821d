"""The service that posts status changes to the operator's webhook endpoints."""
