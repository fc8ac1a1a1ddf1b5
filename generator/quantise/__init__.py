"""Turns a float model into an int8 one.

`source` imports it, `units` and `selection` choose on its graph what to quantise, `ranges` and
`responses` choose what each tensor's 8 bits hold, `encodings` turns ranges and weights into
integers, and `export` writes the result as a QDQ model.
"""
