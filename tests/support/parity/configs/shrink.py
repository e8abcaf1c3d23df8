"""Takes away from a configuration whatever its mismatch does not need."""

from msgspec.structs import replace


def shrink(configuration, still_differs):
    size = len(configuration.entries)
    while size := (size + 1) // 2 if size > 1 else 0:
        configuration = _without_runs(configuration, size, still_differs)
    while simpler := next(filter(still_differs, _simpler(configuration)), None):
        configuration = simpler
    return configuration


def _without_runs(configuration, size, still_differs):
    start = 0
    while start < len(entries := configuration.entries):
        smaller = replace(configuration, entries=entries[:start] + entries[start + size :])
        if still_differs(smaller):
            configuration = smaller
        else:
            start += size
    return configuration


def _simpler(configuration):
    entries, files = configuration.entries, configuration.files
    for place, quirks in files.items():
        if all(entry.place != place for entry in entries):
            yield replace(configuration, files={name: files[name] for name in files if name != place})
        for quirk in quirks:
            yield replace(configuration, files=files | {place: tuple(q for q in quirks if q != quirk)})
    if configuration.links:
        yield replace(configuration, links=())
    for index, entry in enumerate(entries):
        before, after = entries[:index], entries[index + 1 :]
        others = [replace(entry, spelling=0)] if entry.spelling else []
        for other in others + [replace(entry, value=part) for part in _parts(entry.value)]:
            yield replace(configuration, entries=(*before, other, *after))
        yield replace(configuration, entries=before + after)


def _parts(value):
    if isinstance(value, dict) and len(value) > 1:
        return [{key: value[key] for key in value if key != dropped} for dropped in value]
    if isinstance(value, list) and len(value) > 1:
        return [value[:index] + value[index + 1 :] for index in range(len(value))]
    return []
