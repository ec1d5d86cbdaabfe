"""One folder for each product.

It reads the product's settings into a scenario, and writes them from one.
"""
