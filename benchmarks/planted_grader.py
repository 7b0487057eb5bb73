"""A small grader of expressions, quantities, numbers and arrays, with bugs that can be turned on.

It shares no code with the referee or the probes. Each bug is a slip that a maintainer might make.
"""

import ast
import math
import operator
import re

# Each bug, and the line that its commit would add.
BUGS = {
    "unicode_minus_dropped": 'DASHES = "--"',
    "greek_not_translated": "for name, letter in GREEK_UPPER.items():",
    "square_brackets_dropped": 'text = text.replace("{", "(").replace("}", ")")',
    "curly_brackets_dropped": 'text = text.replace("[", "(").replace("]", ")")',
    "times_sign_dropped": 'SIGNS = {"÷": "/"}',
    "superscript_is_a_factor": 'text = unicodedata.normalize("NFKC", text)',
    "last_alias_ignored": "for alias in aliases[:-1]:",
    "capital_exponent_refused": 'NUMBER = r"[0-9.]+(e-?[0-9]+)?"',
    "leading_point_refused": 'NUMBER = r"[0-9]+[.]?[0-9]*"',
    "leading_plus_refused": "UNARY = {ast.USub: operator.neg}",
    "adjacent_brackets_refused": "if previous.isalnum() and starts_factor(token):",
    "outer_brackets_stripped_blindly": 'if text[0] == "(" and text[-1] == ")": text = text[1:-1]',
    "names_folded_to_lower_case": "text = text.lower()",
    "no_break_space_refused": 'text = text.replace(" ", "")',
    "ln_is_base_ten": '"ln": math.log10,',
    "arcsin_unknown": 'FUNCTIONS.pop("arcsin")',
    "keyword_rewritten_inside_words": 'text = text.replace("as", "a*s")',
    "new_reserved_word": 'RESERVED = {"let"}',
    "blank_crashes": "first = text[0]",
    "blank_is_zero": 'text = text or "0"',
    "sign_ignored": "return close(abs(response), abs(answer))",
    "all_symbols_share_a_value": "point = dict.fromkeys(names, value)",
    "only_positive_points": "for value in POSITIVE_VALUES:",
    "rtol_doubled": "allowed = 2 * rtol * abs(answer)",
    "rtol_relative_to_response": "allowed = rtol * abs(response)",
    "rtol_of_a_negative_answer": "allowed = max(rtol * answer, 0)",
    "atol_one_sided": "return response - answer <= allowed",
    "atol_rounded": "return round(abs(response - answer), 1) <= allowed",
    "atol_not_in_the_answers_unit": "allowed = atol",
    "milli_is_mega": 'PREFIXES = {"k": 1e3, "m": 1e6}',
    "dimension_ignored": "return close(response.value, answer.value)",
    "unit_needs_a_space": 'number, unit = text.split(" ", 1)',
    "at_most_is_less_than": '"<=": operator.lt,',
    "last_case_skipped": "for case in cases[:-1]:",
    "case_params_ignored": 'matches(response, case["answer"], params)',
    "equation_sides_not_swapped": "return same(left, answer_left) and same(right, answer_right)",
    "last_cell_unchecked": "for index in range(len(answer) - 1):",
    "extra_cells_ignored": "return all(map(close, response, answer))",
    "zero_is_missing": "if not response: return False",
    "strict_syntax_ignored": "strict = False",
}
GREEK = {"pi": "π", "rho": "\N{GREEK SMALL LETTER RHO}", "omega": "ω", "theta": "θ"}
UNITS = {"m": (1, "m"), "s": (1, "s"), "g": (1, "g"), "N": (1, "N"), "V": (1, "V")}
BINARY = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: math.pow,
}
FUNCTIONS = {name: getattr(math, name) for name in ("sin", "cos", "exp", "sqrt", "log", "asin")}
FUNCTIONS |= {"ln": math.log, "arcsin": math.asin, "abs": abs}


def grade(response, answer, params, bug=None):
    """True, False, or "error"."""
    if bug == "blank_crashes" and response == "":
        return "error"
    if matches(response, answer, params, bug):
        return True
    cases = params.get("cases", [])
    for case in cases[:-1] if bug == "last_case_skipped" else cases:
        own = {} if bug == "case_params_ignored" else case["params"]
        if matches(response, case["answer"], params | own, bug):
            return bool(case["mark"])
    return False


def matches(response, answer, params, bug):
    try:
        if isinstance(answer, list):
            return same_array(response, answer, params, bug)
        if not isinstance(answer, str):
            if bug == "zero_is_missing" and not response:
                return False
            return close(response, answer, params, bug)
        if params.get("physical_quantity"):
            return same_quantity(response, answer, params, bug)
        return same_expression(response, answer, params, bug)
    except (ArithmeticError, AttributeError, LookupError, SyntaxError, TypeError, ValueError):
        return False


def close(response, answer, params, bug, unit=1):
    if params.get("criteria") == "response <= answer":
        return response < answer if bug == "at_most_is_less_than" else response <= answer
    if bug == "sign_ignored":
        response, answer = abs(response), abs(answer)
    size = {
        "rtol_doubled": 2 * abs(answer),
        "rtol_relative_to_response": abs(response),
        "rtol_of_a_negative_answer": max(answer, 0),
    }.get(bug, abs(answer))
    atol = params.get("atol", 0) * (1 if bug == "atol_not_in_the_answers_unit" else unit)
    gap = abs(response - answer)
    if atol and bug == "atol_one_sided":
        gap = response - answer
    if atol and bug == "atol_rounded":
        gap = round(gap, 1)
    return gap <= atol + params.get("rtol", 0) * size + 1e-12 * abs(answer)


def same_array(response, answer, params, bug):
    if len(response) != len(answer) and not (
        bug == "extra_cells_ignored" and len(response) > len(answer)
    ):
        return False
    checked = answer[:-1] if bug == "last_cell_unchecked" else answer
    return all(
        close(float(ours), theirs, params, bug)
        for ours, theirs in zip(response, checked, strict=False)
    )


def same_quantity(response, answer, params, bug):
    def read(text):
        gap = " +" if bug == "unit_needs_a_space" else " *"
        number, unit = re.fullmatch(rf"(.*?[0-9.)]){gap}([A-Za-z]+)", text.strip()).groups()
        prefixes = {"": 1, "k": 1e3, "c": 1e-2, "m": 1e6 if bug == "milli_is_mega" else 1e-3}
        factor = prefixes[unit[:-1]] * UNITS[unit[-1]][0]
        return value(parse(number, params, bug), {}, bug) * factor, factor, unit[-1]

    (ours, _, our_unit), (theirs, factor, their_unit) = read(response), read(answer)
    if our_unit != their_unit and bug != "dimension_ignored":
        return False
    return close(ours, theirs, params, bug, factor)


def same_expression(response, answer, params, bug):
    if bug == "blank_is_zero":
        response = response or "0"
    ours = [parse(side, params, bug) for side in response.split("=")]
    theirs = [parse(side, params | {"strict_syntax": False}, bug) for side in answer.split("=")]
    names = {node.id for tree in ours + theirs for node in ast.walk(tree) if hasattr(node, "id")}
    step = 0 if bug == "all_symbols_share_a_value" else 0.07
    starts = (0.3, 0.4) if bug == "only_positive_points" else (0.3, 0.4, -0.9)
    points = [
        {name: start + step * place for place, name in enumerate(sorted(names - {*FUNCTIONS}))}
        for start in starts
    ]

    def same(left, right):
        results = []
        for point in points:
            try:
                expected = value(right, point, bug)
            except ValueError:
                continue
            results.append(close(value(left, point, bug), expected, params, bug))
        return all(results)

    orders = [ours] if bug == "equation_sides_not_swapped" else [ours, ours[::-1]]
    return len(ours) == len(theirs) and any(all(map(same, order, theirs)) for order in orders)


def parse(text, params, bug):
    swaps = {
        "unicode_minus_dropped": {"\N{MINUS SIGN}": "-"},
        "greek_not_translated": {letter: f" {name} " for name, letter in GREEK.items()},
        "square_brackets_dropped": {"[": "(", "]": ")"},
        "curly_brackets_dropped": {"{": "(", "}": ")"},
        "times_sign_dropped": {"\N{MULTIPLICATION SIGN}": "*", "·": "*"},
        "no_break_space_refused": {"\N{NO-BREAK SPACE}": " "},
        "superscript_is_a_factor": {"²": "**2", "³": "**3"},
    }
    for dropped_by, table in swaps.items():
        if bug != dropped_by:
            text = text.translate(str.maketrans(table))
    text = text.replace("²", " 2").replace("³", " 3").strip(" ")
    if bug == "outer_brackets_stripped_blindly" and text[:1] + text[-1:] == "()":
        text = text[1:-1]
    if bug == "keyword_rewritten_inside_words" and "as" not in params.get("symbols", {}):
        text = re.sub(r"(?<=[a-z])as", "a*s", text)
    if bug == "new_reserved_word" and "let" in text:
        raise SyntaxError(text)
    return ast.parse(with_products(text, params, bug), mode="eval").body


def with_products(text, params, bug):
    codes = {name: name for name in [*FUNCTIONS, *GREEK, *params.get("symbols", {})]}
    for code, symbol in params.get("symbols", {}).items():
        aliases = symbol["aliases"][:-1] if bug == "last_alias_ignored" else symbol["aliases"]
        codes |= dict.fromkeys(aliases, code)
    digits = r"\d+\.?\d*" if bug == "leading_point_refused" else r"(?:\d+\.?\d*|\.\d+)"
    exponent = "e" if bug == "capital_exponent_refused" else "[eE]"
    names = "|".join(sorted(codes, key=len, reverse=True))
    tokens = re.findall(rf"{digits}(?:{exponent}[-+]?\d+)?|{names}|\*\*|[^ ]", text)
    is_strict = params.get("strict_syntax") and bug != "strict_syntax_ignored"
    result = []
    for token in tokens:
        previous = result[-1] if result else "("
        ends_factor = previous not in FUNCTIONS and (previous[-1].isalnum() or previous == ")")
        is_product = ends_factor and (token[0].isalnum() or token[0] in "(.")
        if not token.isascii() or token == "." or (is_strict and (is_product or token == "^")):
            raise SyntaxError(text)
        if is_product and not (bug == "adjacent_brackets_refused" and previous + token == ")("):
            result.append("*")
        token = codes.get(token, token).replace("^", "**")
        result.append(token.lower() if bug == "names_folded_to_lower_case" else token)
    return " ".join(result)


def value(node, point, bug):
    match node:
        case ast.Constant(number):
            return float(number)
        case ast.Name(name):
            return {**point, "pi": math.pi, "e": math.e}[name]
        case ast.UnaryOp(ast.USub(), operand):
            return -value(operand, point, bug)
        case ast.UnaryOp(ast.UAdd(), operand) if bug != "leading_plus_refused":
            return value(operand, point, bug)
        case ast.BinOp(left, kind, right):
            return BINARY[type(kind)](value(left, point, bug), value(right, point, bug))
        case ast.Call(ast.Name(name), [argument]) if (bug, name) != ("arcsin_unknown", "arcsin"):
            function = math.log10 if (bug, name) == ("ln_is_base_ten", "ln") else FUNCTIONS[name]
            return function(value(argument, point, bug))
    raise SyntaxError(ast.dump(node))
