"""Attachments: who may use one, its bytes, and the signed URLs that move them."""
