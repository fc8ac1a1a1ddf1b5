# Runs each model, given as an argument above, on its stored input. Only if all give their verified
# outputs does `current` move to this release. The most demanding target comes first.
cd "$(dirname "$0")"

passes() {
  for model; do
    bundle=releases/$release/$target/models/$model
    complaint=$("$bundle/bin/runner" --check "$bundle/check.bin" 2>&1 >/dev/null) || {
      complaint=${complaint:-"the runner ended with status $?"}
      return 1
    }
  done
}

for target in $targets; do
  if passes "$@"; then
    # A rename, so that `current` always leads to a whole release.
    ln -sfn "releases/$release/$target" releases/current
    mv -f releases/current .
    printf '%s: checked, and in service for %s\n' "$package" "$target"
    exit 0
  fi
  case $complaint in "runner: this CPU lacks "*) ;; *) break ;; esac
done
printf '%s: %s for %s failed its check, and was not put in service.\n%s\n' \
  "$package" "$model" "$target" "$complaint" >&2
exit 1
