"""Stored results, and the tables, figures and page that are made from them."""
