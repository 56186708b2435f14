"""The one training loop. Needs only torch, NumPy, pydantic, pluggy and Fabric."""
