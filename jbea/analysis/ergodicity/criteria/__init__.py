"""The theorems on geometric ergodicity. `order.py` lists them."""
