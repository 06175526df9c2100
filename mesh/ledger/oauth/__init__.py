"""The OAuth server's rules, on django-oauth-toolkit. Import its modules only while the setting `oauth` is on."""
