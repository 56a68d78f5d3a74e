"""An HTTP service: uvicorn http_service:app

Needs `pip install fastapi uvicorn`. Try it with:

    curl --data-binary @aerial.jpg -o out.jpg "http://127.0.0.1:8000/dehaze?strength=1.2"
"""

import io

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool

from ucldehaze import DehazeError, Dehazer

MAX_BODY_SIZE = 64 << 20  # bytes
MAX_MEGAPIXELS = 110  # a small file can decode to a huge image

app, dehazer = FastAPI(), Dehazer.from_pretrained()


@app.post("/dehaze")
async def dehaze_upload(request: Request, strength: float = 1.0, white_balance: float = 0.0) -> Response:
    """Return the file in the request's body dehazed, in its own format and with its metadata."""
    body = io.BytesIO()
    async for chunk in request.stream():
        if body.tell() + len(chunk) > MAX_BODY_SIZE:
            raise HTTPException(413, f"the body must be at most {MAX_BODY_SIZE} bytes")
        body.write(chunk)
    body.seek(0)
    options = {"strength": strength, "white_balance": white_balance, "max_megapixels": MAX_MEGAPIXELS}
    try:
        result = await run_in_threadpool(dehazer.dehaze_file, body, **options)
    except DehazeError as error:
        raise HTTPException(422, str(error)) from error
    return Response(result.getvalue(), media_type="application/octet-stream")
