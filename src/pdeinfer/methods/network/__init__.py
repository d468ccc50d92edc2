"""The methods `pinn` and `prior`, on the network back end."""
