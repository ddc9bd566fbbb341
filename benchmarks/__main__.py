"""Every comparison of speed in one run: python -m benchmarks VOC2007 YOLO [--model RUN]..."""

from benchmarks import prediction, replay, roles

if __name__ == "__main__":
    prediction.main(**vars(prediction.parse_arguments()))
    print()
    roles.main()
    replay.main()
