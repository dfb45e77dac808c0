"""Prints the status and the body's hash for each URL, or "failed"."""
import hashlib
import http.client
import os
import ssl
import sys

context = ssl.create_default_context(cafile=os.environ["SSL_CERT_FILE"])
for url in sys.argv[1:]:
    _, _, host, path = url.split("/", 3)
    connection = http.client.HTTPSConnection(host, context=context)
    try:
        connection.request("GET", "/" + path)
        reply = connection.getresponse()
        print(reply.status, hashlib.sha256(reply.read()).hexdigest())
    except (OSError, ValueError, http.client.HTTPException):
        print("failed")
    connection.close()
