"""The operations that take over from BOSH or Heat."""
