folder=${DPKG_ROOT:-}$folder
case $1 in
upgrade)
  # The next version's files, `activate` among them, are unpacked by now, and this is the last
  # step that dpkg can undo. A failure in postinst would come after this version had been removed.
  "$folder/activate"
  ;;
failed-upgrade)
  # The check above failed in the installed version's script. Success here would overrule it.
  exit 1
  ;;
remove | purge)
  rm -f "$folder/current" "$folder/releases/current"
  rmdir "$folder/releases" "$folder" 2>/dev/null || true
  ;;
esac
