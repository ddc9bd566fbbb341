"""The roles that hold weights and improve them."""
