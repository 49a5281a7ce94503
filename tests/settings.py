"""The project's settings, in a scratch folder. Set DATABASE_URL to run the tests on PostgreSQL."""

import atexit
import os
import shutil
import tempfile

os.environ["TRANSOM_DATA_DIR"] = _folder = tempfile.mkdtemp(prefix="transom-tests-")
atexit.register(shutil.rmtree, _folder, ignore_errors=True)

from dashboard.settings import *  # noqa: E402, F403
from dashboard.settings import ALLOWED_HOSTS, DATABASES, MIDDLEWARE  # noqa: E402

ALLOWED_HOSTS.append("testserver")
# It would list the static files again for each new client. Real servers, which have the real settings, serve those.
MIDDLEWARE.remove("servestatic.middleware.ServeStaticMiddleware")
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
if "sqlite" in DATABASES["default"]["ENGINE"]:
    DATABASES["default"]["TEST"] = {"NAME": f"{_folder}/test.sqlite3"}
