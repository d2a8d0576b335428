"""Leases give each GPU one owner. A table says who may use it, and an enforcer on its host holds them to that."""
