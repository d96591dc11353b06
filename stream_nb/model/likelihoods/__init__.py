"""One file for each way of modelling a feature. `choice.py` lists them."""
