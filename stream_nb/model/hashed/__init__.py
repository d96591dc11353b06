"""The likelihood for mail: hashed tokens in fields, counted discriminatively."""
