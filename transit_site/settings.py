"""Django's settings, from the data folder's configuration and what `transit serve` recorded there."""

import multiprocessing
from urllib.parse import urlsplit

from mesh.client.config import load_config
from mesh.client.folder import data_folder, read_record
from mesh.protocol import limits
from mesh.protocol.addresses import is_loopback_url
from transit_site.backends import channel_layers, database, secret_key
from transit_site.console import UNFOLD  # noqa: F401
from transit_site.oauth import issuer_at, provider_settings
from transit_site.origins import own_host_names
from transit_site.storage import storages

TRANSIT_FOLDER = data_folder()
TRANSIT = load_config(TRANSIT_FOLDER)
TRANSIT_HUB = read_record(TRANSIT_FOLDER.hub_record)
TRANSIT_URL = TRANSIT_HUB.get("public_url") or TRANSIT["public_url"] or TRANSIT_HUB.get("url", "http://127.0.0.1:8470")
TRANSIT_ISSUER = issuer_at(TRANSIT_URL)
TRANSIT_MCP_URL = f"{TRANSIT_ISSUER}/mcp"
TRANSIT_CONNECTORS = "adapters.connectors.CONNECTORS"

DEBUG = False
SECRET_KEY = secret_key(TRANSIT_FOLDER, TRANSIT)
SECRET_KEY_FALLBACKS = [key for key in [TRANSIT["previous_secret_key"]] if key]
ALLOWED_HOSTS = own_host_names(TRANSIT_URL)
CSRF_TRUSTED_ORIGINS = [TRANSIT_URL]
DATA_UPLOAD_MAX_MEMORY_SIZE = limits.REQUEST_BYTES
# Cookies are shared between ports, and other Django sites may run on this machine.
SESSION_COOKIE_NAME, CSRF_COOKIE_NAME = "transit_session", "transit_csrf"
if urlsplit(TRANSIT_URL).scheme == "https":
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    # Only browsers are redirected. Health checks, scrapers and daemons may use http, from behind the proxy.
    SECURE_SSL_REDIRECT, SECURE_SSL_HOST = True, urlsplit(TRANSIT_URL).netloc
    SECURE_REDIRECT_EXEMPT = [r"^(?!admin|oauth/authorize|static/|$)"]
    SECURE_HSTS_SECONDS = 0 if is_loopback_url(TRANSIT_URL) else 365 * limits.DAY
    # HSTS for subdomains, and preloading, bind a whole domain. That is for its owner to decide, at the proxy.
    SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W021"]

INSTALLED_APPS = [
    "transit_site",
    "mesh",
    "unfold",
    "django.contrib.admin.apps.SimpleAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django_q",
    # A hub without OAuth is spared the library and its migrations. Its tables, once made, stay as they are.
    *(["oauth2_provider"] if TRANSIT["oauth"] else []),
]
OAUTH2_PROVIDER = provider_settings(TRANSIT_ISSUER, TRANSIT_MCP_URL)
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]
ROOT_URLCONF = "transit_site.urls"
AUTH_USER_MODEL = "mesh.User"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 12}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
    {"NAME": "django.contrib.auth.password_validation.NumericPasswordValidator"},
    {"NAME": "django.contrib.auth.password_validation.UserAttributeSimilarityValidator"},
]
LOGIN_URL, LOGIN_REDIRECT_URL = "/admin/login/", "/admin/"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = "UTC"
USE_I18N = False

DATABASES = {"default": database(TRANSIT_FOLDER, TRANSIT)}
CHANNEL_LAYERS = channel_layers(TRANSIT)
STORAGES = storages(TRANSIT_FOLDER, TRANSIT)

# Served straight from the installed packages, so that there is no collectstatic step.
STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True

# django-q2 forks anyway. Under the default of macOS and Python 3.14, merely importing it would start one more
# process, and its cluster would leave semaphores behind.
multiprocessing.set_start_method("fork", force=True)
# The slow polls keep an idle cluster off the CPU; anything urgent runs in the hub.
Q_CLUSTER = {
    "name": "transit",
    "orm": "default",
    "workers": 1,
    "poll": 10,
    "guard_cycle": 10,
    "timeout": 1800,
    "retry": 1860,
    "max_attempts": 1,
    "catch_up": False,
    "save_limit": 20,
    "log_level": "WARNING",
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"()": "transit_site.logs.PlainFormatter"}},
    "filters": {
        "with_traceback": {"()": "django.utils.log.CallbackFilter", "callback": lambda record: record.exc_info}
    },
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    # Refused requests are not logged, because their paths may hold a signature or a sign-in token.
    "loggers": {
        "django": {"handlers": [], "level": "ERROR"},
        "django.request": {"filters": ["with_traceback"]},  # A 503 that a view chose to give is no failure.
        "mesh": {"level": "INFO"},
        "channels_redis": {"level": "CRITICAL"},  # a traceback a second while Redis is away; the relay says it once
    },
}
