# Draws rows on a line whose slope is in slope.txt, and says that the truth is the first axis.
printf 'latentkit 1\nend\n'
while read -r key value; do
  case $key in
    rows) rows=$value ;;
    seed) start=$((value % 1000)) ;;
    end)
      first=$(seq $start $((start + rows - 1)))
      second=$(for x in $first; do echo $((x * $(cat slope.txt))); done)
      echo values $rows 2 $first $second
      printf 'basis 2 1 1 0\nend\n' ;;
  esac
done
