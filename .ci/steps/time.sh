# The reference cases with false times, through every command.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
python "$KDI_SHARED/cases/make.py" "$work/cases"
python tests/readers/time_cases.py "$KDI" "$work/cases"
