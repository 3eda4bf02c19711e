"""A secret for the world's API, and jobs that use it."""
from support.command import python
from support.world_servers import API

VALUE = "sk-live-4f9a/b7+c2d81e60a35f9c7d1e2"
SECRET = ["--secret", f"KEY@web.test:{API}"]
URL = f"https://web.test:{API}"

CALLER = f"""
import base64, http.client, os, socket, ssl
KEY = os.environ['KEY']
def connect(host='web.test'):
    return http.client.HTTPSConnection(host, {API})
def call(path, body=None, method=None, to=None, **headers):
    to = to or connect()
    to.request(method or ('POST' if body else 'GET'), path, body,
               {{'Authorization': 'Bearer ' + KEY, **headers}})
    return to.getresponse()
def raw(request):
    peer = ssl.create_default_context().wrap_socket(
        socket.create_connection(('web.test', {API})), server_hostname='web.test')
    peer.sendall(request.replace('KEY', KEY).replace('\\n', '\\r\\n').encode())
    return peer
def show(*values):
    print(*(each.decode() if isinstance(each, bytes) else each for each in values), sep='|')
"""


def caller(code):
    return python(CALLER + code)


def with_secret(mayfly, world, **variables):
    """The command in the world, with the value, and trusting the world's servers."""
    return world.around(mayfly).using(
        **{"KEY": VALUE, "SSL_CERT_FILE": world.folder / "cert.pem", **variables})


def keys_heard(world):
    return [request.get("Authorization") for request in world.heard()]
