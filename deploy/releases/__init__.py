"""What edgeinfer keeps on a device: the content store, releases and their lock."""
