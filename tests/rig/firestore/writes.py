"""What one write does to one document."""

from grpc import StatusCode

from tests.rig.firestore.errors import RefusedError, invalid
from tests.rig.firestore.values import (
    Document,
    Value,
    get_field,
    number,
    parse_path,
    set_field,
    sort_key,
)


def target(write):
    match write.WhichOneof("operation"):
        case "update":
            return write.update.name
        case "delete":
            return write.delete
    raise RefusedError(StatusCode.UNIMPLEMENTED, "the fake takes only updates and deletes")


def check_precondition(write, current):
    condition, name = write.current_document, target(write)
    match condition.WhichOneof("condition_type"):
        case "exists" if condition.exists and current is None:
            raise RefusedError(StatusCode.NOT_FOUND, f"No document to update: {name}")
        case "exists" if not condition.exists and current is not None:
            raise RefusedError(StatusCode.ALREADY_EXISTS, f"Document already exists: {name}")
        case "update_time" if current is None or current.update_time != condition.update_time:
            raise RefusedError(
                StatusCode.FAILED_PRECONDITION, f"the stored version of {name} does not match"
            )


def apply_update(write, current, now):
    """The document after `write`, and the results of its transforms."""
    document = Document(name=write.update.name)
    if write.HasField("update_mask"):
        if current is not None:
            document.CopyFrom(current)
        for path in map(parse_path, write.update_mask.field_paths):
            set_field(document, path, get_field(write.update, path))
    else:
        document.CopyFrom(write.update)
    results = [_transform(document, transform, now) for transform in write.update_transforms]
    if current is not None and document.fields == current.fields:
        return current, results  # A write that changes nothing keeps the update time.
    document.create_time.CopyFrom(now if current is None else current.create_time)
    document.update_time.CopyFrom(now)
    return document, results


def _transform(document, transform, now):
    path = parse_path(transform.field_path)
    old = get_field(document, path)
    items = [] if old is None else list(old.array_value.values)
    match operation := transform.WhichOneof("transform_type"):
        case "set_to_server_value":
            new = Value()
            new.timestamp_value.FromMilliseconds(now.ToMilliseconds())
        case "increment":
            new = _number_value((number(old) or 0) + _operand(transform.increment))
        case "maximum" | "minimum":
            candidates = [number(old), _operand(getattr(transform, operation))]
            choose = max if operation == "maximum" else min
            new = _number_value(choose(n for n in candidates if n is not None))
        case "append_missing_elements":
            present = set(map(sort_key, items))
            for item in transform.append_missing_elements.values:
                if sort_key(item) not in present:
                    present.add(sort_key(item))
                    items.append(item)
            new = Value(array_value={"values": items})
        case "remove_all_from_array":
            removed = set(map(sort_key, transform.remove_all_from_array.values))
            new = Value(array_value={"values": [i for i in items if sort_key(i) not in removed]})
        case _:
            raise invalid("a transform has no operation")
    set_field(document, path, new)
    return Value(null_value=0) if new.HasField("array_value") else new


def _operand(value):
    if number(value) is None:
        raise invalid("a numeric transform needs a number")
    return number(value)


def _number_value(amount):
    if isinstance(amount, float):
        return Value(double_value=amount)
    return Value(integer_value=max(-(2**63), min(amount, 2**63 - 1)))
