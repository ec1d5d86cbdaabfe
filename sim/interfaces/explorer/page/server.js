// Calls to the server. Each gives an answer, or `{error}`, and throws nothing.

const UNREACHABLE = {
  error: { unreachable: true, message: "The server does not answer. Start kvworth serve again; your changes are kept." },
};

function request(path, body, signal) {
  const options = body instanceof FormData
    ? { body }
    : { body: JSON.stringify(body), headers: { "content-type": "application/json" } };
  return fetch(`api/${path}`, body === undefined ? {} : { method: "POST", signal, ...options });
}

async function failure(response) {
  const answer = await response.json().catch(() => ({}));
  return { error: answer.error ?? { message: `The server failed (${response.status}); its terminal says why.` } };
}

export async function ask(path, body) {
  try {
    const response = await request(path, body);
    return response.ok ? await response.json() : await failure(response);
  } catch {
    return UNREACHABLE;
  }
}

// Yields the events of a run. Aborting `signal` ends the run.
export async function* runEvents(body, signal) {
  try {
    const response = await request("run", body, signal);
    if (!response.ok) {
      yield await failure(response);
      return;
    }
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let unfinished = "";
    for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
      const lines = (unfinished + chunk.value).split("\n");
      unfinished = lines.pop();
      for (const line of lines) yield JSON.parse(line);
    }
  } catch {
    // A stream that breaks off is like one that ends before its last event.
  }
  yield UNREACHABLE;
}
